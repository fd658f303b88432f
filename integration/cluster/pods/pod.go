package main

import (
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

const namespace = "streams"

// pod is what the kubelet would give the one container of a pod.
type pod struct {
	Name, Zone string
	Hosts      []string // what other pods of the namespace can call it
	Ports      []int32
	Command    []string
	Env        []string
	Mounts     []string
	Files      map[string]string // from ConfigMaps, by path
	Probes     []string          // URLs
}

// pod makes a set's ith pod, on a node in a zone of its own.
func (m *manifests) pod(set *appsv1.StatefulSet, i int32) (pod, error) {
	ordinal := i
	if set.Spec.Ordinals != nil {
		ordinal += set.Spec.Ordinals.Start
	}
	p := pod{Name: fmt.Sprint(set.Name, "-", ordinal), Zone: fmt.Sprintf("zone-%c", 'a'+i), Files: map[string]string{}}
	host := p.Name + "." + set.Spec.ServiceName
	p.Hosts = []string{host, host + "." + namespace + ".svc"}

	fields := map[string]string{
		"metadata.name": p.Name, "metadata.namespace": namespace,
		"metadata.labels['" + appsv1.PodIndexLabel + "']":     fmt.Sprint(ordinal),
		"metadata.labels['" + corev1.LabelTopologyZone + "']": p.Zone,
	}
	container := set.Spec.Template.Spec.Containers[0]
	var references []string // A variable can refer only to those before it.
	for _, v := range container.Env {
		value := strings.NewReplacer(references...).Replace(v.Value)
		if v.ValueFrom != nil {
			if value = fields[v.ValueFrom.FieldRef.FieldPath]; value == "" {
				return p, fmt.Errorf("a pod has no field %s", v.ValueFrom.FieldRef.FieldPath)
			}
		}
		p.Env, references = append(p.Env, v.Name+"="+value), append(references, "$("+v.Name+")", value)
	}
	for _, word := range slices.Concat(container.Command, container.Args) {
		p.Command = append(p.Command, strings.NewReplacer(references...).Replace(word))
	}
	for _, port := range container.Ports {
		p.Ports = append(p.Ports, port.ContainerPort)
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe != nil {
			p.Probes = append(p.Probes, fmt.Sprintf("http://%s:%d%s", host, portOf(set, probe.HTTPGet.Port), probe.HTTPGet.Path))
		}
	}
	for _, mount := range container.VolumeMounts {
		files, found := m.volume(set, mount.Name)
		if !found {
			return p, fmt.Errorf("there is no volume %s", mount.Name)
		}
		p.Mounts = append(p.Mounts, mount.MountPath)
		for name, text := range files {
			p.Files[path.Join(mount.MountPath, name)] = text
		}
	}
	return p, nil
}

// volume returns the files that a volume begins with.
func (m *manifests) volume(set *appsv1.StatefulSet, name string) (files map[string]string, found bool) {
	for _, volume := range set.Spec.Template.Spec.Volumes {
		for _, configMap := range m.configMaps {
			if volume.Name == name && volume.ConfigMap.Name == configMap.Name {
				return configMap.Data, true
			}
		}
	}
	return nil, slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(c corev1.PersistentVolumeClaim) bool { return c.Name == name })
}
